"""Measurements that say why a model plays as it does. They return tables, and draw nothing."""
