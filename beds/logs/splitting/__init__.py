"""Decides which episodes train and which are held out, and keeps that the same from one log to the next."""
