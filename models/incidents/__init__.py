"""From a monitor's decision to an alert: findings, their lifecycle, operators' commands and the incident tracker."""
