"""What the chat log readers share: columns, speakers, timestamps, order and grouping."""
