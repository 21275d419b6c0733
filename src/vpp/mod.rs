//! The retention experiment of the Viable Prompt Protocol: running it, and measuring its conversations.
