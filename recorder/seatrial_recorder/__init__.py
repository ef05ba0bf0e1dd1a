"""Records a window of a training loop's steps, for `seatrial profile`."""
