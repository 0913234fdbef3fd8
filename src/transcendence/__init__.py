"""Recipes, studies, figures, the report and the `transcend` command."""
