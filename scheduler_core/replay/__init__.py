"""Jobs from a trace or from history, put through real sessions on a virtual clock."""
