#!/bin/sh
# Starts the Chromium that is unpacked beside this file.
root=$(dirname "$0")
system=$(uname -m)-linux-gnu
libraries=$root/usr/lib/$system
export LD_LIBRARY_PATH="$libraries:$libraries/pulseaudio:$root/lib/$system:$root/usr/lib/chromium"
exec "$root/usr/lib/chromium/chromium" "$@"
