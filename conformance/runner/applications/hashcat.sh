#!/bin/sh
# hashcat recovers a password from hashes that are made here.
set -eu
command -v hashcat >/dev/null || { echo "the hashcat package" >&2 && exit 77; }
password=oc42
mask='?l?l?d?d'
case $1 in
--list) echo md5 sha512 bcrypt && exit ;;
md5) mode=0 hash=$(printf %s $password | md5sum | cut -d' ' -f1) ;;
sha512) mode=1700 hash=$(printf %s $password | sha512sum | cut -d' ' -f1) ;;
bcrypt) mode=3200 mask='oc?d?d'
    hash=$(perl -e 'print crypt($ARGV[0], q($2b$04$) . "O" x 22)' $password) ;;
esac
folder=$(mktemp -d)
HOME=$folder XDG_DATA_HOME=$folder hashcat --hash-type "$mode" --attack-mode 3 \
    --optimized-kernel-enable --potfile-disable --restore-disable \
    --outfile "$folder/found" --outfile-format 2 "$hash" "$mask"
[ "$(cat "$folder/found")" = $password ]
