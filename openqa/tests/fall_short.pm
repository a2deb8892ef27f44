# node.toml asks for more VFs and huge pages than there are. The node runs pods with what it got, and reports the rest.
use Mojo::Base 'FastIOV::Test', -signatures;
use FastIOV::Machine qw(node_toml vf_count);

sub run ($self, @) {
    my $pf = $self->json_of('fastiovctl vfs --json')->[0]{pf};
    $self->apply_config(node_toml() =~ s/huge_pages.*/huge_pages = '1TiB'/rx . "[[pool]]\npf = '$pf'\nvfs = 64");
    my %failure = map { $_->{name} => $_->{detail} } grep { !$_->{ok} } @{$self->json_of('fastiovctl check --json || true')};
    $self->expect_equal('the failed checks', join(q{ }, sort keys %failure), 'huge-pages pools');
    $self->expect_text('the pools', $failure{pools}, '64');
    $self->expect_text('the huge pages', $failure{'huge-pages'}, 'asks for 1024 GiB');
    $self->expect_equal('VFs', $self->json_of('fastiovctl status --json')->{vfs}{total}, vf_count());
    my $pods = $self->json_of(q{echo '{"pods": 1, "memory_mib": 64, "script": "ping -c 1 -W 120 198.18.0.1 >/dev/null && echo ready"}' | labtool burst});
    $self->expect_equal("the pod's line", $pods->[0]{line} // $pods->[0]{error}, 'ready');
    $self->output_of('labtool remove');
    return;
}

1;
