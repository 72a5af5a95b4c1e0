"""Reading and writing files: on disk, in our cache, and on the Hugging Face Hub."""
