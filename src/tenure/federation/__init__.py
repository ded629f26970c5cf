"""Systems that use each other's tools and knowledge, while neither can write the other's history."""

from tenure.federation.border import Border
from tenure.federation.offers import Offer
from tenure.federation.peers import Peers
from tenure.federation.pins import Peer
from tenure.federation.receipts import Receipt
from tenure.federation.receiving import Delivery
from tenure.federation.settlement import Settlement

__all__ = ["Border", "Delivery", "Offer", "Peer", "Peers", "Receipt", "Settlement"]
