"""Reading what people write, and the rules that it must meet, shared by every way in."""
