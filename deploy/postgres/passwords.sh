#!/bin/sh
# Writes the stack's random passwords under the directory $1. Existing passwords are kept.
set -eu
cd "$1"

for file in worker/database grafana/database grafana/admin; do
    [ -s "$file" ] || od -An -N24 -tx1 /dev/urandom | tr -d ' \n' >"$file"
done
printf '[driftwire]\npassword=%s\n' "$(cat worker/database)" >worker/pg_service.conf

# Each container runs as a different user, and mounts only the directories that it needs.
chmod 644 worker/* grafana/*
