"""Whole turns and conversations: writing them, finding where their time goes, and replaying them changed."""
