#!/usr/bin/env bash
# Makes an authority, unless DIRECTORY has one, and has it issue the nodes' and the API's certificate.
set -euo pipefail

if (($# == 0)) || [[ $1 == -* || -z $1 ]]; then
  echo "Usage: [NAMESPACE=perch] [DOMAIN=cluster.local] $0 DIRECTORY [API-HOST-NAME...]" >&2
  exit 2
fi
directory=$1
shift
services=${NAMESPACE:-perch}.svc
domain=${DOMAIN:-cluster.local}

api_names=DNS:localhost
for name in "perch.$services" "perch.$services.$domain" "$@"; do
  if [[ ! $name =~ ^[A-Za-z0-9][-A-Za-z0-9.]*$ ]]; then
    echo "$0: \"$name\" is no host name" >&2
    exit 2
  fi
  if [[ $name =~ ^[0-9.]+$ ]]; then api_names+=,IP:$name; else api_names+=,DNS:$name; fi
done

# certify SUBJECT DAYS STEM [FLAG...]
certify() {
  local said
  said=$(openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -subj "/CN=$1" \
    -days "$2" -out "$3.crt" -keyout "$3.key" "${@:4}" 2>&1) && return
  echo "$said" >&2
  return 1
}

# issue FOLDER NAMES USES
issue() {
  mkdir -p "$1"
  certify "perch $1" 365 "$1/tls" -CA authority.crt -CAkey authority.key \
    -addext basicConstraints=critical,CA:FALSE -addext keyUsage=critical,digitalSignature \
    -addext "subjectAltName=$2" -addext "extendedKeyUsage=$3"
}

umask 077
mkdir -p "$directory"
cd "$directory"
[[ -e authority.crt ]] ||
  certify "perch cluster authority" 3650 authority -addext keyUsage=critical,keyCertSign
issue node "DNS:*.perch-nodes.$services.$domain" serverAuth,clientAuth
cp authority.crt node/ca.crt
# Not for a client, so that no node takes its holder for another node.
issue api "$api_names" serverAuth
echo "$directory: node/ and api/ are the Secrets, and authority.crt is for clients"
