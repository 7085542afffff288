"""Training a linear SVM by stochastic gradient descent. docs/svm.md gives the method."""
