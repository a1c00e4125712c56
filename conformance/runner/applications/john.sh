#!/bin/sh
# John the Ripper tests a format against its known hashes. Debian's package has no OpenCL, so JOHN
# names the `run` folder of a build of the jumbo version.
set -eu
[ -x "${JOHN:-}/john" ] || { echo "JOHN=DIR" >&2 && exit 77; }
if [ "$1" = --list ]; then
    echo argon2 bcrypt keychain keystore lotus5 md5crypt mscash mysql-sha1 NT NT-long ntlmv2 \
        o5logon oldoffice PBKDF2-HMAC-MD4 PBKDF2-HMAC-MD5 PBKDF2-HMAC-SHA1 PBKDF2-HMAC-SHA256 \
        PBKDF2-HMAC-SHA512 phpass pwsafe RAKP raw-MD4 raw-MD5 raw-SHA1 raw-SHA256 raw-SHA512 \
        raw-SHA512-free salted-SHA1 sha256crypt sha512crypt SL3 ssh strip timeroast wpapsk-pmk \
        XSHA512 XSHA512-free ZIP
    exit
fi
# Fixed sizes spare the search for the fastest ones.
LWS=32 GWS=64 exec "$JOHN/john" --test=0 --format="$1-opencl"
