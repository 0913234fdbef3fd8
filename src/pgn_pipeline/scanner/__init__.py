"""The compiled PGN scanner. `pgn_pipeline.reading` is its Python face."""
