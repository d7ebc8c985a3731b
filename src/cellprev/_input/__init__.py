"""Input as users bring it, checked and brought into one form. Every public function reads AnnData through here."""
