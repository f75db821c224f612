"""Classifying pictures, and finding objects in them."""
