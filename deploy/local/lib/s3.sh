# shellcheck shell=bash disable=SC2154 # daemon.sh sets $home and $port.
# An S3 server, SeaweedFS, with the one bucket "stride".

SEAWEED_PREFIX=$CACHE/seaweedfs-4

download_s3() {
    cached "$SEAWEED_PREFIX" conda_create "$SEAWEED_PREFIX" seaweedfs=4
}

launch_s3() {
    cat >accounts.json <<END
{"identities": [{"name": "stride", "actions": ["Admin", "Read", "Write", "List"],
  "credentials": [{"accessKey": "stride", "secretKey": "$PASSWORD"}]}]}
END
    mkdir -p data
    detach "$SEAWEED_PREFIX/bin/weed" server -dir="$home/data" -ip=127.0.0.1 -master.peers=none \
        -master.port=$((port + 1)) -volume.port=$((port + 2)) -filer.port=$((port + 3)) \
        -master.volumeSizeLimitMB=1024 -volume.max=20 -volume.preStopSeconds=0 \
        -s3 -s3.port="$port" -s3.port.iceberg=0 -s3.config="$home/accounts.json"
}

# s3_put PATH [CURL-ARGUMENT...]
s3_put() {
    curl --silent --noproxy '*' --max-time 5 --aws-sigv4 aws:amz:us-east-1:s3 --user "stride:$PASSWORD" \
        --header 'x-amz-content-sha256: UNSIGNED-PAYLOAD' --request PUT "http://127.0.0.1:$port/$1" "${@:2}"
}

probe_s3() {
    s3_put stride && s3_put stride/ready --fail --data ready
}
