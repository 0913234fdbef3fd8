"""Players, the referee, tournaments, ratings and measurements on a model."""
