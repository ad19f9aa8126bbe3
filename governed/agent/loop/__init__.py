"""What a run does, on the near side of the seam: route, ask the model, make its calls, and check the answer."""
