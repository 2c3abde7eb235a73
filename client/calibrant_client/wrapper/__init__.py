"""`CalibratedModel`, and the handling of estimators and folds that it needs."""
