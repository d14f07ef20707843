"""Self-contained HTML reports: Jinja2 templates, and the charts that they draw as inline SVG."""
