"""An MCP server with as many resources as its argument says, and a tool whose answer is padded to any size."""

import json
import sys

PAGE = 3000


def result_of(method, params):
    if method == "initialize":
        features = {"capabilities": {"tools": {}, "resources": {}}, "serverInfo": {"name": "wordy", "version": "1"}}
        return {"protocolVersion": params["protocolVersion"]} | features
    if method == "tools/list":
        return {"tools": [{"name": "pad", "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": True}}]}
    if method == "resources/list":
        start, count = int(params.get("cursor") or 0), int(sys.argv[1])
        page = [{"uri": f"note://{each}", "name": str(each)} for each in range(start, min(start + PAGE, count))]
        return {"resources": page} | ({"nextCursor": str(start + PAGE)} if start + PAGE < count else {})
    return {"tools/call": {"content": []}, "ping": {}}.get(method)


def main():
    for request in map(json.loads, sys.stdin):
        if "id" in request:
            params = request.get("params") or {}
            result = result_of(request["method"], params)
            outcome = {"error": {"code": -32601, "message": "No such method"}} if result is None else {"result": result}
            line = json.dumps({"jsonrpc": "2.0", "id": request["id"]} | outcome)
            size = params.get("arguments", {}).get("size", 0)
            sys.stdout.write(line)
            sys.stdout.writelines(" " * min(2**20, size - sent) for sent in range(len(line), size, 2**20))
            print(flush=True)


if __name__ == "__main__":
    main()
