"""The Price List stand-in has the real one's traps."""

import json


def test_the_price_list_gives_a_free_capacity_block_first_unless_it_is_filtered_out(world):
    world.aws.pricing.instance("p5.48xlarge", 55.04)

    def first_price(**terms):
        filters = [{"Type": "TERM_MATCH", "Field": name, "Value": value} for name, value in terms.items()]
        item = world.client("pricing").get_products(ServiceCode="AmazonEC2", Filters=filters)["PriceList"][0]
        [term] = json.loads(item)["terms"]["OnDemand"].values()
        return [float(tier["pricePerUnit"]["USD"]) for tier in term["priceDimensions"].values()]

    linux = {
        "operatingSystem": "Linux",
        "tenancy": "Shared",
        "preInstalledSw": "NA",
        "capacitystatus": "Used",
    }
    assert (first_price(**linux), first_price(**linux, marketoption="OnDemand")) == ([0], [55.04])
