import { readFileSync } from "node:fs";

import { type ChannelCredentials, credentials } from "@grpc/grpc-js";

import { invalid, messageOf } from "../errors.js";
import { expanded } from "./home.js";

const LOOPBACK = /^(localhost|127(\.\d+){3}|\[[0:]+:0*1\])$/i;

/** The environment's TLS credentials for a host, or undefined for a plain connection. */
export function tlsFor(host: string): ChannelCredentials | undefined {
  const choice = process.env.THREADD_TLS?.trim().toLowerCase() ?? "";
  if (!["", "on", "off"].includes(choice)) {
    throw invalid(`THREADD_TLS cannot be ${JSON.stringify(choice)}: give on or off`);
  }
  if (choice ? choice === "off" : LOOPBACK.test(host) && !process.env.THREADD_TLS_CA)
    return undefined;
  const authority = pem("THREADD_TLS_CA", "CERTIFICATE");
  const certificate = pem("THREADD_TLS_CERT", "CERTIFICATE");
  const key = pem("THREADD_TLS_KEY", "PRIVATE KEY");
  if (!certificate !== !key) {
    throw invalid("THREADD_TLS_CERT and THREADD_TLS_KEY go together; set both or neither");
  }
  try {
    return credentials.createSsl(authority, key, certificate);
  } catch (error) {
    throw invalid(`cannot use THREADD_TLS_CERT with THREADD_TLS_KEY: ${messageOf(error)}`);
  }
}

function pem(variable: string, label: string): Buffer | undefined {
  const path = process.env[variable];
  if (!path) return undefined;
  let data: Buffer;
  try {
    data = readFileSync(expanded(path));
  } catch (error) {
    throw invalid(`cannot read ${variable}: ${messageOf(error)}`);
  }
  if (!data.includes(`${label}-----`)) {
    throw invalid(`${variable}, ${path}, holds no ${label.toLowerCase()} in PEM form`);
  }
  return data;
}
