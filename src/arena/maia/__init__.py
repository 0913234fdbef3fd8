"""Maia (McIlroy-Young, Sen, Kleinberg and Anderson, 2020): networks that imitate humans of one rating."""
