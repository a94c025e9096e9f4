"""The released TimeOmni-VL checkpoint, a fine-tune of BAGEL-7B-MoT."""
