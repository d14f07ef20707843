"""scikit-learn's interface to the models. Nothing else in nbgui imports scikit-learn, which is slow to load."""
