"""This package renders the HTML pages of reports and explanations, and draws their charts."""
