// An MQTT 5 device on MQTT.js that answers each request on its Response Topic. Argument: the URL.
"use strict";
const mqtt = require("mqtt");

const client = mqtt.connect(process.argv[2], { clientId: "gate", protocolVersion: 5 });

client.on("error", (error) => console.log(`error: ${error.message}`));
client.on("connect", () => client.subscribe("site/7/cmd", { qos: 2 }, (error) => console.log(error ?? "subscribed")));
client.on("message", (_, payload, { qos, properties: { responseTopic, correlationData } }) => {
  if (payload.toString() !== "ignore") client.publish(responseTopic, `did ${payload}`, { qos, properties: { correlationData } });
});
