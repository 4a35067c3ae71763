"""Measurements. Run each alone on an idle machine."""
