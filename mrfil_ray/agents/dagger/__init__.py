"""DAgger: refit on the expert's labels of every state visited so far."""
