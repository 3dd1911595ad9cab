#!/usr/bin/env bash
# Runs survive-guard-pages on each tier, which the library lists when it is asked for a wrong one.
set -euo pipefail

listing=$(TENON_CPU='?' "$@")
IFS=', ' read -ra tiers <<<"${listing##*one of }"
[[ " ${tiers[*]} " == *" scalar "* ]]
for tier in "${tiers[@]}"; do
    TENON_CPU=$tier "$@"
done
