"""Reads a log from any file or object that users keep it in, as arrays by role that are not yet checked."""
