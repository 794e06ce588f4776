"""Tables of inputs and observations, as people save them."""
