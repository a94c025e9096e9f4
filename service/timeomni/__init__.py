"""Forecasts, imputations and their explanations, by the TimeOmni-VL method."""
