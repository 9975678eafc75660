"""What several folders share. It imports none of them."""
