"""Tokenizers, the network, training, checkpoints and decoding rules."""
