"""Collections of labeled drawings: storage, import and export, training and evaluation."""
