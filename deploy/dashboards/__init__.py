"""The source of the Grafana dashboards. `make dashboards` writes their JSON to deploy/grafana/dashboards."""
