"""An event-sourced actor system for assistants that change real records."""
