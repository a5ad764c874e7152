# shellcheck shell=bash disable=SC2154 # daemon.sh sets $home and $port.
# One Kafka node that is both broker and controller.

KAFKA_VERSION=4.1.2
KAFKA_HOME=$CACHE/kafka-$KAFKA_VERSION
KAFKA_JAVA=(java -Xms512m -Xmx512m -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -XX:-UsePerfData
    -Djava.net.preferIPv4Stack=true -Dorg.slf4j.simpleLogger.defaultLogLevel=warn
    -Dorg.slf4j.simpleLogger.showDateTime=true -Dorg.slf4j.simpleLogger.dateTimeFormat=HH:mm:ss.SSS
    -cp "$KAFKA_HOME/libs/*")

download_kafka() {
    cached "$KAFKA_HOME" copy_kafka_jars
}

copy_kafka_jars() {
    mkdir -p "$KAFKA_HOME"
    cat >"$KAFKA_HOME/pom.xml" <<END
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>stride</groupId>
  <artifactId>local-kafka</artifactId>
  <version>1</version>
  <dependencies>
    <dependency>
      <groupId>org.apache.kafka</groupId>
      <artifactId>kafka_2.13</artifactId>
      <version>$KAFKA_VERSION</version>
    </dependency>
    <dependency>
      <groupId>org.slf4j</groupId>
      <artifactId>slf4j-simple</artifactId>
      <version>1.7.36</version>
    </dependency>
  </dependencies>
</project>
END
    quietly mvn --batch-mode --quiet --file "$KAFKA_HOME/pom.xml" \
        dependency:copy-dependencies -DoutputDirectory="$KAFKA_HOME/libs"
}

launch_kafka() {
    local controller sasl
    controller=127.0.0.1:$(port_of kafka-controller)
    sasl=127.0.0.1:$(port_of kafka-sasl)
    cat server.key server.pem >keystore.pem
    cat >server.properties <<END
process.roles=broker,controller
node.id=1
log.dirs=$home/data
controller.quorum.voters=1@$controller
controller.listener.names=CONTROLLER
listeners=PLAINTEXT://127.0.0.1:$port,CONTROLLER://$controller,SASL_SSL://$sasl
advertised.listeners=PLAINTEXT://127.0.0.1:$port,SASL_SSL://$sasl
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_SSL:SASL_SSL
inter.broker.listener.name=PLAINTEXT

sasl.enabled.mechanisms=PLAIN
listener.name.sasl_ssl.plain.sasl.jaas.config=\
org.apache.kafka.common.security.plain.PlainLoginModule required user_stride="$PASSWORD" user_guest="$PASSWORD";
ssl.keystore.type=PEM
ssl.keystore.location=$home/keystore.pem

# The account "guest" has only what ACLs give it.
authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
super.users=User:ANONYMOUS;User:stride

auto.create.topics.enable=false
group.initial.rebalance.delay.ms=0
offsets.topic.replication.factor=1
offsets.topic.num.partitions=4
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
share.coordinator.state.topic.replication.factor=1
share.coordinator.state.topic.min.isr=1
log.segment.delete.delay.ms=1000
log.initial.task.delay.ms=1000
log.cleaner.dedupe.buffer.size=16777216

# After a crash the broker cannot register until its old session has run out.
broker.heartbeat.interval.ms=250
broker.session.timeout.ms=4000
END
    once quietly "${KAFKA_JAVA[@]}" kafka.tools.StorageTool format \
        --config server.properties --cluster-id "$(openssl rand -hex 11 | cut -c 1-21)A"
    detach "${KAFKA_JAVA[@]}" kafka.Kafka "$home/server.properties"
}

probe_kafka() {
    local metadata
    is_listening "$(port_of kafka-sasl)" &&
        metadata=$(kcat -L -b "127.0.0.1:$port" -m 2) &&
        [[ $metadata == *"broker 1 at"* && $metadata != *"leader -1"* ]]
}
