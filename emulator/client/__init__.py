"""A client for other people's servers, which stamps every chunk as it comes off the socket."""
