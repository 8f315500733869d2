"""Conversation and case actors, the turn pipeline, their hosts and the client."""
