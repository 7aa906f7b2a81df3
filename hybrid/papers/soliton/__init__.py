"""The soliton of Q″ = bQ − γQ^power, by the methods of "Soliton Profiles in 1D"."""
