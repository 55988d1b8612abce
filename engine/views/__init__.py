"""The arithmetic of slices, pads, concatenations, reshapes and chains of writes, whatever dialect spells them."""
