"""The HTTP API, its pages, the queue and store behind them, the client and the command line."""
