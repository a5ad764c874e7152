# shellcheck shell=bash
# A throw-away certificate authority, and the one certificate that every server presents.

create_certificates() {
    [[ ! -e $CA ]] || return 0
    local tls=$DIR/tls
    local request=(openssl req -x509 -config /dev/null -newkey rsa:2048 -nodes -days 825)
    mkdir -p "$tls"
    quietly "${request[@]}" -subj "/CN=Stride local CA" -keyout "$tls/ca.key" -out "$CA.new" \
        -addext basicConstraints=critical,CA:true \
        -addext keyUsage=critical,keyCertSign
    quietly "${request[@]}" -subj /CN=localhost -keyout "$tls/server.key" -out "$tls/server.pem" \
        -CA "$CA.new" -CAkey "$tls/ca.key" \
        -addext basicConstraints=critical,CA:false \
        -addext keyUsage=critical,digitalSignature,keyEncipherment \
        -addext extendedKeyUsage=serverAuth,clientAuth \
        -addext subjectAltName=DNS:localhost,IP:127.0.0.1
    # Without its key the authority can vouch for nothing else.
    rm "$tls/ca.key"
    mv "$CA.new" "$CA"
}
