"""The HTTP gateway and its web console."""
