"""What the player shows, and the ways to take it away: scenes, links, exports and votes. Needs no Gradio."""
