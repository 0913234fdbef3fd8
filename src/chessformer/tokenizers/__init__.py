"""A tokenizer turns games into tokens, and owns the embedding and the head that go with them."""
